def to_ical(item):
    lines = ["BEGIN:VTODO", f"SUMMARY:{item.text}"]
    if item.due:
        lines.append(f"DUE;VALUE=DATE:{item.due:%Y%m%d}")
    return "\r\n".join([*lines, "END:VTODO"])
