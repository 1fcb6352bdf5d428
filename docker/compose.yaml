# One hospital's node. docs/install.md says how to start it.
name: pneumofed

x-node: &node
  build:
    context: ..
    dockerfile: docker/Dockerfile
  # Further settings, such as those for single sign-on.
  env_file: [{ path: node.env, required: false }]
  environment:
    PNEUMOFED_DATABASE_URL: postgresql://pneumofed@postgres/pneumofed
    PNEUMOFED_BROKER_URL: redis://redis:6379/0
    # This name exists only on the default network, so the worker calls from the trusted subnet.
    PNEUMOFED_API_URL: http://own-api:8000
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?Generate one into docker/.env, as docs/install.md shows}
    # The subnet holds only the API, the worker, and the gateway by which the host's proxy calls.
    PNEUMOFED_PROXY: &subnet ${NODE_SUBNET:-172.16.213.0/28}
  volumes:
    - node:/data
  networks: [default, storage]
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_healthy

services:
  api:
    <<: *node
    command: [serve, --host, 0.0.0.0, --dicom-port, "11112", --no-worker]
    networks:
      default:
        aliases: [own-api]
      storage:
    ports:
      - 127.0.0.1:8000:8000
      # DICOM, which is open to the peers that an admin names and to nobody else.
      - "11112:11112"
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8000/healthz', trust_env=False).raise_for_status()"]
      start_period: 60s

  worker:
    <<: *node
    command: [worker]

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: pneumofed
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
    networks: [storage]
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, pneumofed]
      interval: 5s
      retries: 12

  redis:
    image: redis:7.0
    # Nothing is saved: the database knows every job, and the node sends lost tasks again.
    command: [redis-server, --save, ""]
    networks: [storage]
    restart: unless-stopped
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

networks:
  default:
    ipam:
      config:
        - subnet: *subnet
  storage:
    internal: true

volumes:
  node:
  postgres:
