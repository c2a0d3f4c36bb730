# Deploys the audit to a work pool: `prefect deploy --all`. See docs/operations.md.
# The workers need whybox installed, MLFLOW_TRACKING_URI set, and the config at the path below.
name: whybox
pull: []

deployments:
  - name: retrain
    entrypoint: whybox.flows.auditing.audit
    parameters:
      config: /job/whybox.yaml
      promote: true
      skip_unchanged: true
    concurrency_limit: 1
    schedules:
      - cron: "0 6 * * 1"
        timezone: UTC
    work_pool:
      name: whybox
      job_variables:
        env:
          PREFECT_LOGGING_EXTRA_LOGGERS: whybox
