"""Time zone support for WebAssembly, which has no zone files and whose C library treats local time as UTC."""

import calendar
import gc
import io
import json
import math
import re
import sys
import time
import zoneinfo
from collections.abc import Callable
from datetime import date, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from importlib.resources import files
from typing import Any, NamedTuple

_DAY_SECONDS = 86_400
_BLOCK_SECONDS = 4 * _DAY_SECONDS
"""No zone changes its offset and changes it back within this time."""


class _ZoneState(NamedTuple):
    utc_offset: int
    is_dst: int
    abbreviation: str


class _HostZone:
    """The host's time zone. `query_host` maps a timestamp to the JSON of a `_ZoneState`."""

    def __init__(self, query_host: Callable[[int], str]) -> None:
        self._query_state = lru_cache(maxsize=1 << 16)(lambda timestamp: _ZoneState(*json.loads(query_host(timestamp))))

    def get_state(self, timestamp: float) -> _ZoneState:
        """Host calls are slow, so bisect from the block's boundaries, whose states are cached."""
        start = math.floor(timestamp) // _BLOCK_SECONDS * _BLOCK_SECONDS
        end = start + _BLOCK_SECONDS
        while self._query_state(start) != self._query_state(end) and end - start > 1:
            middle = (start + end) // 2
            if timestamp < middle:
                end = middle
            else:
                start = middle
        return self._query_state(start)

    def get_fold(self, timestamp: float) -> int:
        """Return 1 if the local time at `timestamp` occurs for the second time, and otherwise 0."""
        earlier_offset = self.get_state(timestamp - _DAY_SECONDS).utc_offset
        shift = earlier_offset - self.get_state(timestamp).utc_offset
        return int(shift > 0 and self.get_state(timestamp - shift).utc_offset == earlier_offset)

    def find_offset(self, local_seconds: int, fold: int) -> int:
        """Return the UTC offset of a local time. For a repeated or skipped time, `fold` selects it as in PEP 495."""
        offsets = [self.get_state(local_seconds + shift).utc_offset for shift in (-_DAY_SECONDS, _DAY_SECONDS)]
        valid_offsets = [offset for offset in offsets if self.get_state(local_seconds - offset).utc_offset == offset]
        return valid_offsets[0] if len(valid_offsets) == 1 else offsets[fold]


def install_time_zones(query_host: Callable[[int], str]) -> None:
    """Embed the zone database, and make `datetime` and `time` use the host's local time."""
    host_zone = _HostZone(query_host)
    _embed_zone_files()
    _patch_datetime_module(host_zone)
    _patch_time_module(host_zone)


def _embed_zone_files() -> None:
    package = files("tzdata")
    keys = package.joinpath("zones").read_text().split()
    zone_files = {key: package.joinpath(f"zoneinfo/{key}").read_bytes() for key in keys}

    def load_zone_file(key: str) -> io.BytesIO:
        if key not in zone_files:
            raise zoneinfo.ZoneInfoNotFoundError(f"No time zone found with key {key}")
        return io.BytesIO(zone_files[key])

    vars(sys.modules["zoneinfo._common"])["load_tzdata"] = load_zone_file
    vars(zoneinfo)["available_timezones"] = lambda: set(zone_files)


def _patch_datetime_module(host_zone: _HostZone) -> None:
    original_fromtimestamp = vars(datetime)["fromtimestamp"]
    original_timestamp = vars(datetime)["timestamp"]
    original_astimezone = vars(datetime)["astimezone"]

    def make_aware(value: datetime) -> datetime:
        if value.utcoffset() is not None:
            return value
        offset = host_zone.find_offset(calendar.timegm(value.timetuple()), value.fold)
        return value.replace(tzinfo=timezone(timedelta(seconds=offset)))

    def convert_timestamp(cls: Any, timestamp: float, tz: tzinfo | None = None) -> Any:
        value = original_fromtimestamp(cls, timestamp, tz)
        if tz:
            return value
        value += timedelta(seconds=host_zone.get_state(timestamp).utc_offset)
        return value.replace(fold=1) if host_zone.get_fold(timestamp) else value

    def convert_time_zone(value: datetime, tz: tzinfo | None = None) -> Any:
        value = make_aware(value)
        if tz is None:
            state = host_zone.get_state(original_timestamp(value))
            tz = timezone(timedelta(seconds=state.utc_offset), state.abbreviation)
        return original_astimezone(value, tz)

    _set_class_attributes(
        datetime,
        fromtimestamp=classmethod(convert_timestamp),
        now=classmethod(lambda cls, tz=None: cls.fromtimestamp(time.time(), tz)),
        timestamp=lambda self: original_timestamp(make_aware(self)),
        astimezone=convert_time_zone,
    )
    _set_class_attributes(
        date,
        fromtimestamp=classmethod(lambda cls, timestamp: cls(*time.localtime(timestamp)[:3])),
        today=classmethod(lambda cls: cls.fromtimestamp(time.time())),
    )


def _set_class_attributes(builtin_class: type, **attributes: Any) -> None:
    """A built-in class is immutable except through the dict behind its `__dict__` proxy."""
    gc.get_referents(vars(builtin_class))[0].update(attributes)
    vars(sys)["_clear_internal_caches"]()


def _patch_time_module(host_zone: _HostZone) -> None:
    original_asctime = time.asctime
    original_mktime = time.mktime
    original_strftime = time.strftime

    def get_local_time(timestamp: float | None = None) -> time.struct_time:
        timestamp = time.time() if timestamp is None else timestamp
        state = host_zone.get_state(timestamp)
        fields = time.gmtime(math.floor(timestamp) + state.utc_offset)[:8]
        return time.struct_time((*fields, state.is_dst, state.abbreviation, state.utc_offset))

    def compute_timestamp(fields: Any) -> float:
        local_seconds = int(original_mktime(time.struct_time((*fields[:8], 0))))
        offset = host_zone.find_offset(local_seconds, fold=0)
        is_dst = fields[8]
        if is_dst >= 0 and bool(is_dst) != bool(host_zone.get_state(local_seconds - offset).is_dst):
            offset = -(time.altzone if is_dst else time.timezone)
        return float(local_seconds - offset)

    def format_time(time_format: str, fields: Any = None) -> str:
        fields = fields or get_local_time()
        if getattr(fields, "tm_gmtoff", None) is not None:  # The C library formats no zone other than UTC.
            sign = "-" if fields.tm_gmtoff < 0 else "+"
            hours, minutes = divmod(abs(fields.tm_gmtoff) // 60, 60)
            directives = {"%z": f"{sign}{hours:02}{minutes:02}", "%Z": fields.tm_zone or ""}
            time_format = re.sub("%.", lambda match: directives.get(match[0], match[0]), time_format)
        return original_strftime(time_format, fields)

    vars(time).update(
        localtime=get_local_time,
        mktime=compute_timestamp,
        strftime=format_time,
        asctime=lambda fields=None: original_asctime(fields or get_local_time()),
        ctime=lambda timestamp=None: original_asctime(get_local_time(timestamp)),
    )
