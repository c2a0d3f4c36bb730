# One image serves whybox, the MLflow server and the Prefect server, so that their versions agree.
FROM python:3.14.8-slim-bookworm

# LightGBM needs OpenMP, and charts need a font to measure text with.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 fonts-liberation \
    && rm -rf /var/lib/apt/lists/*

COPY . /tmp/whybox
RUN pip install --no-cache-dir -c /tmp/whybox/constraints.txt "/tmp/whybox[postgres,dask]" \
    && rm -rf /tmp/whybox \
    && useradd --create-home --uid 10001 whybox \
    && install -d -o whybox /state /job

USER whybox
WORKDIR /home/whybox
ENV WHYBOX_HOME=/state/whybox \
    PREFECT_HOME=/state/prefect \
    DO_NOT_TRACK=1 \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI="" \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false
# Compiled now, so that no container spends its first run on it.
RUN python -c "import whybox.trees; whybox.trees.warm_up()"
CMD ["whybox", "--help"]
