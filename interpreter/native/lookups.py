"""Work on one lane at a time, in loops that stay rolled so that they are quick to compile."""

from collections.abc import Generator
from contextlib import contextmanager
from hashlib import sha256

from ..numerics import Array
from .assembly import Assembly, Value


@contextmanager
def each_lane(code: Assembly, lanes: int) -> Generator[Value]:
    """Gives the lane's number, to a body without branches."""
    before, body, after = code.label(), code.label(), code.label()
    code.line(f"br label %{before}\n{before}:\nbr label %{body}\n{body}:")
    lane = code.emit(f"phi i64 [0, %{before}], [%{body}.next, %{body}]", "i64")
    yield lane
    code.line(f"%{body}.next = add {lane}, 1")
    code.line(f"br {code.op('icmp ult', lane, lanes - 1)}, label %{body}, label %{after}\n{after}:")


def lane_at(code: Assembly, array: Value, place: Value, element: str) -> Value:
    return code.load(code.at(array, place, element), element)


def taken(code: Assembly, array: Value, element: str, places: Value) -> Value:
    """The elements at these unsigned places, which must all lie in the array."""
    given, result = code.variable(places), code.slot(places._replace(element=element).type)
    with each_lane(code, places.lanes) as lane:
        place = code.cast("zext", lane_at(code, given, lane, places.element), "i64")
        code.store(lane_at(code, array, place, element), code.at(result, lane, element))
    return code.load(result, element, places.lanes)


def looked_up(code: Assembly, table: Array, places: Value) -> Value:
    """The bits of the table's entries at these places."""
    octets = table.tobytes()
    name, text = f"table.{sha256(octets).hexdigest()[:32]}", "\\" + octets.hex("\\")
    code.definitions[name] = f'@{name} = internal constant [{len(octets)} x i8] c"{text}", align 4'
    return taken(code, Value(f"@{name}", "ptr"), f"i{8 * table.itemsize}", places)
