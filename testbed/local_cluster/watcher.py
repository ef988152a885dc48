"""Follows a collection of the API server from a thread."""

import logging
import threading

from .api import ApiError

logger = logging.getLogger(__name__)


class Watcher:
    """Calls `handle(object, gone)` for all that exists and for each change. After an ApiError it starts over."""

    def __init__(self, api, path, handle, **query):
        self._api = api
        self._path = path
        self._handle = handle
        self._query = query
        self._known = {}
        self._closed = threading.Event()
        self._handling = threading.Lock()
        threading.Thread(target=self._run, name=f"watch {path}", daemon=True).start()

    def close(self):
        """Stop calling the handler. The thread ends later, when its connection does."""
        with self._handling:
            self._closed.set()

    def _run(self):
        while not self._closed.is_set():
            try:
                self._follow()
            except ApiError as error:
                logger.debug("Watching %s anew: %s", self._path, error)
            self._closed.wait(0.2)

    def _follow(self):
        listing = self._api.get(self._path, **self._query)
        present = {item["metadata"]["uid"] for item in listing["items"]}
        for uid in self._known.keys() - present:  # Deleted while no watch was open.
            self._deliver(self._known[uid], gone=True)
        for item in listing["items"]:
            self._deliver(item, gone=False)
        version = listing["metadata"]["resourceVersion"]
        for change, item in self._api.watch(self._path, resourceVersion=version, **self._query):
            self._deliver(item, gone=change == "DELETED")

    def _deliver(self, item, *, gone):
        with self._handling:
            if not self._closed.is_set():
                self._handle(item, gone)
        if gone:
            self._known.pop(item["metadata"]["uid"], None)
        else:
            self._known[item["metadata"]["uid"]] = item
