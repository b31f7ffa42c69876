DROP INDEX tickets_created_at;
