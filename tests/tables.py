"""Reading a DataFrame under settings that name other data, or none."""

from whybox.data import ingest as ingesting
from whybox.data.settings import FrameSource


def ingest(settings, trained=None, table=None, champion=None):
    given = {} if table is None else {"data": FrameSource(table)}
    return ingesting.ingest(settings.model_copy(update=given), trained, champion)
