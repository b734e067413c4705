"""The log, and a row of metrics four times a second."""

import json
import logging
import time
from collections import deque
from datetime import datetime, timedelta, timezone
from pathlib import Path

import psutil

from orders.config import config

TICK = 0.25
NAMES = {
    "short": "requests_per_second,error_rate,p99_ms,rss_bytes,pool_in_use,pool_size",
    "long": "http_requests_per_second,http_error_ratio,http_latency_p99_ms,"
    "process_resident_memory_bytes,db_pool_connections_in_use,db_pool_size",
}

answers = deque(maxlen=12)
"""The time, the status and the milliseconds of the latest answers."""


class Formatter(logging.Formatter):
    def format(self, record):
        zone = timezone(timedelta(hours=config.getfloat("telemetry", "utc_offset_hours")))
        at = datetime.fromtimestamp(record.created, zone).isoformat(timespec="milliseconds")
        message = record.getMessage()
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        fields = {"time": at, "level": record.levelname, "logger": record.name, "msg": message}
        fields |= {"exc_info": trace} if trace else {}
        match config.get("telemetry", "log_format"):
            case "json":
                return json.dumps(fields)
            case "logfmt":
                return " ".join(f"{name}={json.dumps(value)}" for name, value in fields.items())
            case _:
                return f"{at} {record.levelname} {record.name}: {message}\n{trace}".rstrip()


def start_log():
    handler = logging.FileHandler("var/orders.log", encoding="utf-8")
    handler.setFormatter(Formatter())
    logging.basicConfig(level=logging.INFO, handlers=[handler])


def export_metrics(pool):
    process = psutil.Process()
    with Path("var/metrics.csv").open("a", buffering=1, encoding="utf-8") as file:
        if not file.tell():
            print(f"timestamp,{NAMES[config.get('telemetry', 'metric_names')]}", file=file)
        while True:
            time.sleep(TICK)
            now, latest = time.time(), list(answers)
            row = ["", "", ""]
            if len(latest) >= 3:
                times, statuses, ms = zip(*latest, strict=True)
                failed = sum(status >= 500 for status in statuses) / len(latest)
                row = [f"{len(latest) / (now - times[0]):.1f}", f"{failed:.3f}", f"{max(ms):.1f}"]
            gauges = process.memory_info().rss, pool.in_use, pool.size
            print(f"{now:.3f}", *row, *gauges, sep=",", file=file)
