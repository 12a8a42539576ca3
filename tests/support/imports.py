from types import SimpleNamespace

from flowstone.exchange.importing import Import


def read_crawl(path, bodies, now):
    read = Import(path, bodies)
    events = read.events(now)
    return SimpleNamespace(crawl_id=events[0].crawl_id, events=events, notes=read.notes)
