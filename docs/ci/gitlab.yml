# Set MLFLOW_TRACKING_URI as a masked variable of the project.
.audit:
  image: python:3.14
  before_script:
    - pip install -r requirements.txt
  artifacts:
    when: always
    # The report shows feature values of single rows, unless the config sets `store_rows: false`.
    access: developer
    paths: [results/audit.md, results/report.html]
    reports:
      junit: results/junit.xml

audit:
  extends: .audit
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - whybox audit whybox.yaml --out results

promote:
  extends: .audit
  resource_group: champion
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - whybox audit whybox.yaml --out results --promote
