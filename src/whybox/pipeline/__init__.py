"""The steps of a run, as plain functions. They import no Prefect: `whybox.tasks` makes tasks of them."""
