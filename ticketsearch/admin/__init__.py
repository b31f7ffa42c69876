"""Operations for the database owner: model changes, Citus and health checks."""
