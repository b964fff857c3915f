# Two producers feeding the example job: STREAMMERGE_TOKEN=... docker compose -f docker/compose.yaml up --build

x-confined: &confined
  image: localhost/streammerge
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    STREAMMERGE_TOKEN: ${STREAMMERGE_TOKEN:?set it to a secret of your choice}

# The producers borrow the image for its Python.
x-producer: &producer
  <<: *confined
  pull_policy: never
  init: true
  entrypoint: [python3, /producer.py]
  volumes: ["./producer.py:/producer.py:ro"]
  healthcheck: { disable: true }
  depends_on:
    merge: { condition: service_healthy }

services:
  merge:
    <<: *confined
    build: { context: .., dockerfile: docker/Dockerfile }
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["data:/var/lib/streammerge"]
    restart: unless-stopped
    stop_grace_period: 15s

  orders:
    <<: *producer
    command: ["http://merge:8080/inputs/orders", --rate, "200"]

  refunds:
    <<: *producer
    command: ["http://merge:8080/inputs/refunds", --rate, "10"]

volumes:
  data:
