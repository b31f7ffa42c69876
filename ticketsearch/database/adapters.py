"""Binary parameters for vectors and matrices, which are much faster to send than their text form."""

import struct
from dataclasses import dataclass
from typing import Any

import psycopg
from pgvector import Vector
from pgvector.psycopg.vector import VectorBinaryDumper
from psycopg.adapt import Dumper
from psycopg.pq import Format
from sqlalchemy import Connection
lazy import numpy as np

from ticketsearch.errors import DatabaseError
lazy from ticketsearch.vectors import Vectors

_REGISTERED_KEY = "ticketsearch.dumpers"


class BinaryVector(Vector):
    """A parameter of type vector. A subclass, so that the application's dumper for Vector is unaffected.

    It is sent without a type OID, so pgvector's schema need not be on the search path.
    """


@dataclass(frozen=True)
class BinaryMatrix:
    """A parameter of type real[][]."""

    vectors: Vectors


class _MatrixDumper(Dumper):
    # psycopg's array dumper converts element by element in Python.
    format = Format.BINARY
    oid = psycopg.adapters.types["float4"].array_oid

    def dump(self, obj: BinaryMatrix) -> bytes:
        elements = np.empty(obj.vectors.shape, dtype=[("size", ">i4"), ("value", ">f4")])
        elements["size"], elements["value"] = 4, obj.vectors
        row_count, column_count = obj.vectors.shape
        element_oid = psycopg.adapters.types["float4"].oid
        # Dimension count, null flag, element type, then the length and lower bound of each dimension.
        return struct.pack(">7i", 2, 0, element_oid, row_count, 1, column_count, 1) + elements.tobytes()


def register_dumpers(connection: Connection) -> None:
    """Register the dumpers once for each connection. Raises DatabaseError unless it uses psycopg 3."""
    if _REGISTERED_KEY in connection.info:
        return
    driver: Any = connection.connection.driver_connection
    if not isinstance(driver, psycopg.Connection | psycopg.AsyncConnection):
        raise DatabaseError("The engine must use psycopg 3: start its URL with postgresql+psycopg://.")
    driver.adapters.register_dumper(BinaryVector, VectorBinaryDumper)
    driver.adapters.register_dumper(BinaryMatrix, _MatrixDumper)
    connection.info[_REGISTERED_KEY] = True
