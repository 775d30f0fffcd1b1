# Needs the profile service. To start one for the length of a run:
#   python pipelines/profile_server.py -- etl run pipelines/customers.yaml
description: Active customers with their region and tier, as a JSON report and a CSV.

extract:
  source: inbox/customers/*.csv

inputs:
  events:
    source: inbox/events/*.json
    columns:
      customer: {type: text, required: true}
      kind: {type: text, required: true}
      at: {type: timestamp, required: true}
    preprocess:
      - lower: kind
      - sort: at

validate:
  columns:
    id: {type: text, required: true, unique: true}
    name: {type: text, required: true}
    email: {type: text, required: true, matches: '.+@.+'}
    department: {type: text, required: true}
    active: {type: boolean, required: true}
    spend: {type: integer, required: true, min: 0}

transform:
  - lower: email
  - filter: active AND spend >= ${MIN_SPEND:-100}

enrich:
  - http:
      url: ${PROFILE_URL:-http://127.0.0.1:8765}/profiles/{id}
      fields: [region, tier]
  - sort: {by: spend, descending: true}

load:
  - destination: out/customers/{stem}.json
    sections:
      customers: []
      events: {input: events}
      departments:
        - aggregate: {by: department, columns: {count: count(*), spend: sum(spend)}}
  - destination: out/customers/{stem}.csv
    preprocess:
      - select: [id, name, email, department, spend, region, tier]

# Without the service, a sensor would only make incomplete batches.
sensor: {enabled: false}
