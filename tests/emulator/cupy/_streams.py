import threading

_thread = threading.local()


class Stream:
    def __init__(self, *, non_blocking=False):
        self.work, self.ptr = [], id(self)

    def __enter__(self):
        vars(_thread).setdefault("streams", []).append(self)
        return self

    def __exit__(self, *error):
        _thread.streams.pop()

    def synchronize(self):
        while self.work:
            self.work.pop(0)()


def current():
    assert getattr(_thread, "streams", None), "work on the default stream would not wait for a non-blocking one"
    return _thread.streams[-1]


def queue(work):
    current().work.append(work)
