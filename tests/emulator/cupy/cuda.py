import ctypes

from cupy._memory import card, live
from cupy._streams import Stream, current, queue

__all__ = ["Stream", "queue", "runtime"]


class CUDARuntimeError(RuntimeError):
    def __init__(self, status, name):
        super().__init__(name)
        self.status = status


class runtime:
    memcpyHostToDevice = 1

    @staticmethod
    def getDeviceCount():
        if card.driver < 12000:
            raise CUDARuntimeError(35, "cudaErrorInsufficientDriver")
        if not card.count:
            raise CUDARuntimeError(100, "cudaErrorNoDevice")
        return card.count

    @staticmethod
    def getDeviceProperties(device):
        return {"name": b"The emulator"}

    @staticmethod
    def driverGetVersion():
        return card.driver

    @staticmethod
    def memGetInfo():
        return card.free, 1 << 34

    @staticmethod
    def memcpy2DAsync(dst, dpitch, src, spitch, width, height, kind, stream):
        sink = live[dst]
        assert (kind, stream) == (runtime.memcpyHostToDevice, current().ptr)
        assert 0 < width <= min(dpitch, spitch)
        assert dpitch * (height - 1) + width <= sink.host.nbytes
        queue(lambda: [ctypes.memmove(sink.data.ptr + i * dpitch, src + i * spitch, width) for i in range(height)])
