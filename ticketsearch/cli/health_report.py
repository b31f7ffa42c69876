"""The health report as text, for `db status` and `model list`."""

from ticketsearch.text.escaping import format_single_line
lazy from ticketsearch.admin.health import Health, ModelHealth


def format_health(health: Health) -> str:
    """Return the report with one line for each item."""
    versions = ", ".join(f"{name} {version}" for name, version in health.versions.items())
    lines = [f"Versions: {versions}{', a standby' * health.standby}{', distributed' * health.distributed}"]
    if health.tickets is not None:
        lines += [
            f"Schema: revision {health.revision}",
            f"Tickets: {health.tickets:,}",
            *(f"Model: {format_model_health(model)}" for model in health.models),
            f"Sizes: {', '.join(f'{name} {size / 1e6:,.1f} MB' for name, size in health.bytes.items())}",
            f"Index: {health.index}",
        ]
    lines += [f"Advice: {advice}" for advice in health.advice]
    lines += [f"Problem: {problem}" for problem in health.problems]
    return "\n".join(map(format_single_line, lines))


def format_model_health(model: ModelHealth) -> str:
    """Return one model's vector count and queue as a line."""
    age = f" (the oldest for {model.oldest_seconds:,.0f} s)" if model.oldest_seconds is not None else ""
    return (
        f"{model.name}{' (active)' * model.active}: "
        f"{model.vectors:,} vectors of {model.dimensions or '?'} dimensions, {model.queued:,} queued{age}, "
        f"{model.retrying:,} retrying, {model.set_aside:,} set aside"
    )
