"""What is kept of an object other than a pod or a node."""

from msgspec import Struct

from berth_scheduler.model.selectors import IndexKeys
from berth_scheduler.model.wire import Metadata, Wire


class Record(Struct, frozen=True):
    namespace: str
    name: str

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def index_keys(self) -> list[IndexKeys]:
        """The keys under which `RecordSet.under` finds it. By default there are none."""
        return [()]


class ObjectWire(Wire):
    metadata: Metadata

    def read(self, namespace: str) -> Record:
        return Record(namespace, self.metadata.name)
