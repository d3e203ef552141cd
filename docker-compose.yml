# The demo federation: three parties and a coordinator, and an analyst who trains the model "demo".
# Each member makes its own key and tables, in a volume that no other container has.
# `docker compose down --volumes` removes them all.

x-container: &container
  image: ${VEILBOOST_IMAGE:-veilboost:demo}
  entrypoint: [python, -m, veilboost.demo.containers]
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-health: &health
  test: [CMD, python, -m, veilboost.services.probe, /state/veilboost.toml]
  interval: 5s
  timeout: 30s
  start_period: 60s

x-party: &party
  <<: *container
  pull_policy: never # the coordinator's service builds the image
  depends_on: [coordinator]
  healthcheck: *health

services:
  coordinator:
    <<: *container
    build:
      context: .
      dockerfile: services/Dockerfile
      args:
        BASE_IMAGE: ${VEILBOOST_BASE_IMAGE:-python:3.11-slim}
    pull_policy: build
    command: [coordinator]
    healthcheck: *health
    ports:
      - 127.0.0.1:${VEILBOOST_REST_PORT:-8080}:8080
      - 127.0.0.1:${VEILBOOST_GRPC_PORT:-7443}:7443
    volumes: [coordinator:/state, cards:/cards, token:/token]

  bank:
    <<: *party
    command: [bank]
    ports:
      - 127.0.0.1:${VEILBOOST_ENDPOINT_PORT:-8081}:8081
    volumes: [bank:/state, cards:/cards]

  telco:
    <<: *party
    command: [telco]
    volumes: [telco:/state, cards:/cards]

  retailer:
    <<: *party
    command: [retailer]
    volumes: [retailer:/state, cards:/cards]

  # No member: it holds the API token. Try `docker compose exec analyst veilboost jobs`.
  analyst:
    <<: *container
    pull_policy: never
    command: [analyst]
    depends_on:
      coordinator: { condition: service_healthy }
      bank: { condition: service_healthy }
      telco: { condition: service_healthy }
      retailer: { condition: service_healthy }
    environment:
      VEILBOOST_CARD: /cards/coordinator.card
      VEILBOOST_TOKEN_FILE: /token/token
    healthcheck:
      test: [CMD, test, -e, /tmp/ready]
      interval: 1s
      start_period: 300s
    volumes: ["cards:/cards:ro", "token:/token:ro"]

volumes:
  coordinator:
  bank:
  telco:
  retailer:
  cards: # public: names, addresses and certificates
  token:
