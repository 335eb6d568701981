# Dask, Prefect and an S3 server on one machine. See docs/deployment.md.
name: semdist

x-semdist: &semdist
  image: semdist
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-keys: &keys
  AWS_ACCESS_KEY_ID: ${SEMDIST_S3_KEY:?choose an access key for the S3 server}
  AWS_SECRET_ACCESS_KEY: ${SEMDIST_S3_SECRET:?choose a secret key for the S3 server}

x-login: &login semdist:${SEMDIST_PREFECT_PASSWORD:?choose a password for Prefect}

# A scheduler runs any code that it is sent, and the host's other users can reach a container.
x-tls: &tls
  DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
  DASK_DISTRIBUTED__COMM__TLS__CA_FILE: &pem ${SEMDIST_DASK_KEYS:?make a TLS key and certificate}
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: *pem
  DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: *pem
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: *pem

x-s3-client: &s3-client
  <<: *keys
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_EC2_METADATA_DISABLED: "true"

services:
  s3:
    image: chrislusf/seaweedfs:4.18
    # The master, volume server and filer ask for no password, so they stay inside the container.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -volume.max=0
      -master.volumeSizeLimitMB=1024 -master.volumePreallocate=false -master.telemetry=false
      -s3 -s3.ip.bind=0.0.0.0 -s3.port=8333 -s3.port.iceberg=0
    environment: *keys
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      start_period: 2m

  bucket:
    <<: *semdist
    command:
      - python
      - -c
      - import s3fs; s3 = s3fs.S3FileSystem(); s3.exists("semdist") or s3.mkdir("semdist")
    environment: *s3-client
    depends_on:
      s3: { condition: service_healthy }

  prefect:
    <<: *semdist
    command: prefect server start --host 0.0.0.0 --port 4200
    environment:
      PREFECT_SERVER_API_AUTH_STRING: *login
      PREFECT_UI_API_URL: http://127.0.0.1:4200/api
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/home/semdist"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:4200/api/health")
      interval: 5s
      start_period: 3m

  scheduler:
    <<: *semdist
    command: dask scheduler --protocol tls --port 8786 --dashboard-address 127.0.0.1:0
    environment: *tls

  # One for each machine, since its threads share their memory. Its limit is a share of the
  # container's, so that the nanny acts before the kernel.
  worker:
    <<: *semdist
    command: >-
      dask worker tls://scheduler:8786 --nthreads ${SEMDIST_THREADS:-4}
      --memory-limit 0.9 --dashboard-address 127.0.0.1:0
    environment:
      <<: [*s3-client, *tls]
    restart: unless-stopped
    deploy:
      replicas: ${SEMDIST_WORKERS:-1}
      resources:
        limits: { memory: "${SEMDIST_MEMORY:-8G}" }
    depends_on:
      scheduler: { condition: service_started }
      bucket: { condition: service_completed_successfully }

  build:
    <<: *semdist
    profiles: [build]
    command: semdist build /recipes/${SEMDIST_RECIPE:-compose.toml} --scheduler tls://scheduler:8786
    environment:
      <<: [*s3-client, *tls]
      PREFECT_API_AUTH_STRING: *login
      PREFECT_API_URL: http://prefect:4200/api
    volumes: ["${SEMDIST_RECIPES:-./recipes}:/recipes:ro"]
    depends_on:
      prefect: { condition: service_healthy }
      worker: { condition: service_started }

volumes:
  s3:
  prefect:
