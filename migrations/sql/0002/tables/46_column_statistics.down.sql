SET LOCAL citus.enable_ddl_propagation = off;
ALTER TABLE tickets ALTER title SET STATISTICS -1, ALTER description SET STATISTICS -1,
    ALTER resolution SET STATISTICS -1, ALTER attributes SET STATISTICS -1;
ALTER TABLE queries ALTER text SET STATISTICS -1;
ALTER TABLE embeddings ALTER error SET STATISTICS -1;
SET LOCAL citus.enable_ddl_propagation = on;
