# PostgreSQL with pgvector for a team and, in the profile "app", the server and the worker.
# Put the passwords and tokens in a file named .env beside this one; docs/web.md has the steps.
name: ticketsearch

x-ticketsearch: &ticketsearch
  build: .
  init: true
  environment: &database
    TICKETSEARCH_DATABASE_URL: postgresql://tickets_owner@db/ticketsearch
    # Apart from the URL, so that any character will do.
    PGPASSWORD: &owner-password ${OWNER_PASSWORD:?set OWNER_PASSWORD in .env}
    TICKETSEARCH_MODEL: ${TICKETSEARCH_MODEL:-}
    # Without a value, these are passed on only if they are set.
    OPENAI_API_KEY:
    OPENAI_BASE_URL:
  volumes:
    - models:/home/app/.cache
  depends_on:
    create-owner:
      condition: service_completed_successfully
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  db:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    environment:
      POSTGRES_DB: ticketsearch
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
      POSTGRES_INITDB_ARGS: --encoding=UTF8 --locale-provider=builtin --builtin-locale=C.UTF-8
    ports:
      - "127.0.0.1:${POSTGRES_PORT:-5432}:5432"
    volumes:
      - database:/var/lib/postgresql
    # Parallel index builds keep their graph in shared memory.
    shm_size: 2gb
    healthcheck:
      # Over TCP, since the server that runs during the first start listens on a socket only.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres, --dbname=ticketsearch]
      interval: 5s
      retries: 20

  # The only service besides db that has the superuser's password.
  create-owner:
    image: pgvector/pgvector:pg18
    profiles: [app, migrate]
    user: postgres
    command: [psql, -Xq, --host=db, --username=postgres, --dbname=ticketsearch, --file=/create_owner.sql]
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
      OWNER_PASSWORD: *owner-password
    volumes:
      - ./docker/create_owner.sql:/create_owner.sql:ro
    depends_on:
      db:
        condition: service_healthy

  # Runs only when asked for: docker compose run --rm migrate
  migrate:
    <<: *ticketsearch
    profiles: [migrate]
    command: [db, upgrade]

  server:
    <<: *ticketsearch
    profiles: [app]
    restart: unless-stopped
    command: [serve, --host, 0.0.0.0]
    environment:
      <<: *database
      # The server refuses to start without both. Demanding them here would stop `up db` too.
      TICKETSEARCH_SEARCH_TOKEN: ${TICKETSEARCH_SEARCH_TOKEN:-}
      TICKETSEARCH_WRITE_TOKEN: ${TICKETSEARCH_WRITE_TOKEN:-}
      TICKETSEARCH_ALLOW_HOST: ${TICKETSEARCH_ALLOW_HOST:-}
      TICKETSEARCH_ALLOW_FRAME: ${TICKETSEARCH_ALLOW_FRAME:-}
      TICKETSEARCH_TICKET_URL: ${TICKETSEARCH_TICKET_URL:-}
    ports:
      - "${TICKETSEARCH_PUBLISH:-127.0.0.1:8000}:8000"
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:8000/api/health")
      interval: 30s
      # The first start downloads and converts the model.
      start_period: 10m

  worker:
    <<: *ticketsearch
    profiles: [app]
    restart: unless-stopped
    command: [worker]

volumes:
  database:
  models:
