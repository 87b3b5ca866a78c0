import pytest

from sortyard.spark.session import start_cluster


@pytest.mark.java
@pytest.mark.parametrize(("chosen", "collector"), [("-Dnothing", "Copy"), ("-XX:+UseG1GC", "G1 Young Generation")])
def test_local_java_is_lean_unless_the_user_has_chosen_a_collector(tmp_path, monkeypatch, chosen, collector):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", chosen)
    with start_cluster("local[1]") as cluster:
        beans = cluster.spark._jvm.java.lang.management.ManagementFactory.getGarbageCollectorMXBeans()
        assert collector in [bean.getName() for bean in beans]
