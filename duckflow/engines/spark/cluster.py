"""What the sessions of one command on Spark share."""

from dataclasses import dataclass

from duckflow.core.project import Target
from duckflow.engines.spark.connection import Connection
from duckflow.engines.spark.datasets import Datasets
from duckflow.engines.spark.warehouse import Warehouse


@dataclass
class Cluster:
    target: Target
    warehouse: Warehouse
    connection: Connection
    datasets: Datasets

    @classmethod
    def of(cls, target: Target) -> "Cluster":
        connection = Connection(target)
        return cls(target, Warehouse(target), connection, Datasets(connection))
