"""The steps of `whybox.pipeline` as Prefect tasks, with their retries and their fan-out."""
