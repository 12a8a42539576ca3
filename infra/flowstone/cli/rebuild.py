"""`rebuild`: recreate the tables from the log."""

from flowstone.cli.options import Broker, Storage
from flowstone.cli.text import counted, say


def rebuild(broker: Broker = None, storage: Storage = None) -> None:
    """Recreate every table from the log, after its files were deleted or damaged."""
    from flowstone.client.connection import with_client
    from flowstone.history import rebuild as history
    from flowstone.settings import Settings

    settings = Settings.load(broker, storage)
    done = with_client(settings, lambda client: history.rebuild(client, settings.storage))
    say(f"Rebuilt the tables of {counted(done.crawls, 'crawl')} from {counted(done.events, 'event')}.")
    if done.passed_over:
        say(f"Passed over {counted(done.passed_over, 'message')} that no table can take.")
    if done.strangers:
        say(f"Kept {counted(done.strangers, 'Parquet file')} of crawls that this broker's log does not have.")
    if done.lost:
        say(f"Removed {counted(done.lost, 'damaged Parquet file')} that this broker's log cannot replace.")
