"""${message}"""

from pathlib import Path

from alembic.util import load_python_file

revision = ${repr(up_revision)}
down_revision = ${repr(down_revision)}

# Loaded by path, since the wheel holds this directory inside the package and a checkout beside it.
steps = load_python_file(Path(__file__).parents[1], "revision_steps.py")


def upgrade() -> None:
    steps.run_revision(revision, "up")


def downgrade() -> None:
    steps.run_revision(revision, "down")
