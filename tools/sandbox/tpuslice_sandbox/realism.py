"""How awkward the emulated fabric is: instant and honest, or as Google's is known to be."""

from collections.abc import Mapping

_DAY_SECONDS = 86400
_GOOGLES_SECONDS = {
    "form_seconds": 37,
    "deform_seconds": 20,
    "lag_seconds": 21,
    "report_seconds": 660,
    "quota_seconds": 60,
}
_GOOGLES_OTHERS = {"read_quota": 1500, "notice_days": 90, "odd_share": 0.02}

# Those that `up` has an option for.
OPTIONS = ("form_seconds", "deform_seconds", "lag_seconds", *_GOOGLES_OTHERS, "seed")


def emulator_settings(scale: float | None, chosen: Mapping[str, float]) -> dict[str, float]:
    """`scale` is that of --realistic; `chosen` has the options that were given, which win."""
    settings: dict[str, float] = dict.fromkeys(OPTIONS, 0)
    if scale:
        settings |= {name: seconds / scale for name, seconds in _GOOGLES_SECONDS.items()}
        settings |= _GOOGLES_OTHERS
    settings |= chosen
    settings["notice_seconds"] = settings.pop("notice_days") * _DAY_SECONDS
    return settings
