"""Small nodes for tests."""

from etl_assets.ops import Extractor, Filter, Loader, Transformer


class Items(Extractor):
    def __init__(self, items):
        self.items = items

    def extract(self):
        yield from self.items


class Apply(Transformer):
    def __init__(self, function=lambda item: item):
        self.function = function

    def transform(self, item):
        return self.function(item)


class Keep(Filter):
    def __init__(self, function):
        self.function = function

    def filter(self, item):
        return self.function(item)


class Collect(Loader):
    def start(self):
        self.items = []

    def load(self, item):
        self.items.append(item)
        return "ignored"
