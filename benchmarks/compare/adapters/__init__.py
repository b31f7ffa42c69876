"""One adapter per library under test. Each runs as a subprocess, in its own virtual environment."""
