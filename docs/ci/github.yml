name: Retrain and audit

on:
  pull_request:
  workflow_dispatch:
  schedule:
    - cron: "0 6 * * 1"

permissions:
  contents: read

concurrency: whybox-${{ github.ref }}

jobs:
  audit:
    runs-on: ubuntu-latest
    env:
      MLFLOW_TRACKING_URI: ${{ secrets.MLFLOW_TRACKING_URI }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.14"
          cache: pip
      - run: pip install -r requirements.txt
      - name: Audit the proposed change
        if: github.ref_name != github.event.repository.default_branch
        run: whybox audit whybox.yaml --out results
      - name: Audit, and promote on a pass
        if: github.ref_name == github.event.repository.default_branch
        run: whybox audit whybox.yaml --out results --promote
      # The report shows feature values of single rows, unless the config sets `store_rows: false`.
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: audit
          path: |
            results/audit.md
            results/junit.xml
            results/report.html
