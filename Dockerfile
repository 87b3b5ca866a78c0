ARG AIRFLOW_VERSION=3.4.1
FROM apache/airflow:slim-${AIRFLOW_VERSION}-python3.14
ARG AIRFLOW_VERSION
# Use `airflow` alone if every job classifies on Databricks: `local` adds Spark and the embedded model.
ARG EXTRAS=airflow,local

USER airflow
COPY --chown=airflow:0 . /opt/airflow/project
WORKDIR /opt/airflow/project
# Airflow is named again, so that nothing can replace the image's version.
RUN uv pip install --no-cache --compile-bytecode --constraint requirements.txt \
        "apache-airflow[postgres]==${AIRFLOW_VERSION}" ".[${EXTRAS}]" \
    && mkdir -m 775 /opt/airflow/state /opt/airflow/project/out

ENV SORTYARD_HOME=/opt/airflow/state/sortyard \
    HF_HOME=/opt/airflow/state/models \
    AIRFLOW__CORE__DAGS_FOLDER=/opt/airflow/project/dags \
    AIRFLOW__CORE__PLUGINS_FOLDER=/opt/airflow/project/plugins \
    AIRFLOW__CORE__LOAD_EXAMPLES=False
