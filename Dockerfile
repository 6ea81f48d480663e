FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl gnupg tini \
    && rm -rf /var/lib/apt/lists/*

COPY requirements.txt /src/
RUN pip install --no-cache-dir --no-deps --requirement /src/requirements.txt

COPY pyproject.toml README.md LICENSE /src/
COPY include /src/include
COPY plugins /src/plugins
RUN pip install --no-cache-dir --no-deps /src

# Compiles Stitch's kernels now, since the package's folder is read-only to the user that runs it.
RUN seamline init /tmp/warm && seamline run --project /tmp/warm && rm -r /tmp/warm

# A new named volume takes the owner of the folder that it is mounted on.
RUN groupadd --gid 50000 airflow \
    && useradd --uid 50000 --gid 50000 --create-home airflow \
    && install --directory --owner airflow --group airflow /opt/airflow /opt/airflow/logs /project /secrets /demo
COPY dags /opt/airflow/dags

USER 50000:50000
ENV AIRFLOW_HOME=/opt/airflow SEAMLINE_PROJECT=/project
WORKDIR /project
ENTRYPOINT ["tini", "--"]
