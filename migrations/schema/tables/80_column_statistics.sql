-- ANALYZE would copy samples of these columns to pg_statistic, where they would outlive a deletion.
ALTER TABLE tickets ALTER title SET STATISTICS 0, ALTER description SET STATISTICS 0,
    ALTER resolution SET STATISTICS 0, ALTER attributes SET STATISTICS 0;
ALTER TABLE queries ALTER text SET STATISTICS 0;
ALTER TABLE embeddings ALTER error SET STATISTICS 0;
