python3 - <<'PY'
import gzip
import random
from datetime import datetime, timedelta
from pathlib import Path

# Only random() is promised to give the same numbers in every Python version.
draw = random.Random(8).random
events = []


def emit(minute, text):
    server = "pay-a" if draw() < 0.5 else "pay-b"
    events.extend([(minute, server, text)] * (2 if draw() < 0.05 else 1))


for order in range(1000, 2500):
    minute, cents = int(draw() * 2800), 500 + int(draw() * 20000)
    for _ in range(1 if draw() < 0.985 else 2 + int(draw() * 2)):
        minute += 1
        charge = f"id=ch_{int(draw() * 16**10):010x}"
        status = "ok" if draw() < 0.75 else "declined"
        first = "timeout" if draw() < 0.2 else status
        emit(minute, f"charge {charge} order={order} cents={cents} status={first}")
        if first == "timeout":
            emit(minute + 30, f"settle {charge} status={status}")
        if status == "ok" and draw() < 0.25:
            emit(minute + 60, f"refund {charge} status={'ok' if draw() < 0.6 else 'failed'}")

logs = {}
for minute, server, text in sorted(events):
    name = ("payments.log.2.gz", "payments.log.1", "payments.log")[minute // 1000]
    at = datetime(2025, 3, 3) + timedelta(minutes=minute)
    logs.setdefault(Path("logs", server, name), []).append(f"{at.isoformat()}Z {text}\n")
for path, lines in logs.items():
    data = "".join(lines).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(data, mtime=0) if path.suffix == ".gz" else data)
PY
