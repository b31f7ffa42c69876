"""The changes since release 0.1.0; CHANGELOG.md lists them."""

from pathlib import Path

from alembic.util import load_python_file

revision = "0002"
down_revision = "0001"

# Loaded by path, since the wheel holds this directory inside the package and a checkout beside it.
steps = load_python_file(Path(__file__).parents[1], "revision_steps.py")


def upgrade() -> None:
    steps.run_revision(revision, "up")


def downgrade() -> None:
    steps.run_revision(revision, "down")
