"""Support for the tests of applications: a pytest plugin, and the temporary databases that it provides."""

TEST_MODEL = "hashing:256"
