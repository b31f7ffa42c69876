DROP TABLE embedding_requests;
