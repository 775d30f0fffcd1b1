# Each entry is laid over `usual`. `stored` is what release bde027e computed for it, so never compute it again.
usual:
  stored: {extract: f77c4917c4ce66d7, validate: 24b1f81da9141754, transform: a64d176801c79a62, enrich: a64d176801c79a62, load: e6048d0fc5de4349}
  extract: inbox/*
  validate: {columns: {id: integer, email: text, amount: decimal, status: text, sku: text, items: json}}
  load: out/{stem}.csv
reading:
  stored: {extract: 9cff75c1119a78c8, validate: 24b1f81da9141754, transform: a64d176801c79a62, enrich: a64d176801c79a62, load: e6048d0fc5de4349}
  extract: {source: inbox/*, encoding: Windows-1252, delimiter: tab, header: false, skip_footer: 2, sheet: One, records: a.b, batch: '^(\w+)', limits: {columns: 9}}
stated format:
  stored: {extract: 86a2a6cd99eecd5a, validate: 24b1f81da9141754, transform: a64d176801c79a62, enrich: a64d176801c79a62, load: e6048d0fc5de4349}
  extract: {source: inbox/*.dat, format: csv, encoding: utf-8, header: true, batch: _received}
columns:
  stored: {extract: 14e61cab67747ccb, validate: 9ab86d37e164ca5b, transform: a64d176801c79a62, enrich: a64d176801c79a62, load: e6048d0fc5de4349}
  validate:
    decimal_mark: ','
    timezone: Europe/Oslo
    other_columns: keep
    columns:
      id: {type: integer, required: true, unique: true, min: 1, header: Order ID}
      day: {type: date, format: '%d/%m/%Y'}
      price: {type: decimal, scale: 3, unit: EUR, default: 0, sensitive: true}
      state: {one_of: [open, paid], matches: '^[a-z]+$', trim: false}
    rules: {positive: price >= 0}
    gate: {max_error_rate: 0.1, max_errors: 3, min_rows: 0}
http by cursor:
  stored: {extract: 67dde8cd565d671d, validate: 24b1f81da9141754, transform: a64d176801c79a62, enrich: a64d176801c79a62, load: e6048d0fc5de4349}
  extract: {source: 'https://me:pw@api.example.com/v1?token=abc&a=1', records: data, headers: {Accept-Language: de}, timeout: 5, attempts: 2, paging: {by: cursor, path: meta.next, parameter: after, more: has_more}}
http by link:
  stored: {extract: a5049a42d02bcc23, validate: 24b1f81da9141754, transform: a64d176801c79a62, enrich: a64d176801c79a62, load: e6048d0fc5de4349}
  extract: {source: 'http://api.example.com/a.csv', token: abc, paging: link, delimiter: ;}
http by page:
  stored: {extract: 536dc6fcdcccd09e, validate: 24b1f81da9141754, transform: a64d176801c79a62, enrich: a64d176801c79a62, load: e6048d0fc5de4349}
  extract: {source: 'https://api.example.com/a', format: json, paging: {by: page, start: 1}}
s3:
  stored: {extract: 9559f3b06638b484, validate: 24b1f81da9141754, transform: a64d176801c79a62, enrich: a64d176801c79a62, load: e6048d0fc5de4349}
  extract: {source: 's3://bucket/in/*.xlsx', sheet: One, options: {region: eu-west-1, anon: true}}
sftp:
  stored: {extract: 4c25de90b1212b38, validate: 24b1f81da9141754, transform: a64d176801c79a62, enrich: a64d176801c79a62, load: e6048d0fc5de4349}
  extract: {source: 'sftp://me:pw@files.example.com:2222/~/out/*.csv.gz', options: {timeout: 3}}
inputs:
  stored: {extract: f77c4917c4ce66d7, validate: 24b1f81da9141754, transform: a64d176801c79a62, enrich: 23157fcfa4a40fe8, load: e6048d0fc5de4349, input plain: 8613f6c25cb824f8, input typed: 79ab4d117a2e542f, input fetched: 4068516355b24450}
  inputs:
    plain: reference/products.csv
    typed: {source: reference/*.xlsx, sheet: One, decimal_mark: ',', columns: {sku: text, price: decimal}, preprocess: [{upper: sku}]}
    fetched: {source: 'https://api.example.com/rates', records: data, paging: offset, token: abc}
  enrich:
    - lookup: {key: sku, input: plain, take: {product: name}, missing: reject}
    - lookup: {key: sku, input: typed, take: [price], match: sku, default: 0}
steps:
  stored: {extract: f77c4917c4ce66d7, validate: 24b1f81da9141754, transform: 31f088e08aec683f, enrich: 8b05baf04f09ae1e, load: e6048d0fc5de4349}
  transform:
    - lower: email
    - upper: [status, sku]
    - round: {amount: 1}
    - replace: {status: {open: unpaid}}
    - replace: {column: sku, pattern: '[ -]', with: ''}
    - derive: {net: amount / 1.2, tax: amount - net}
    - update: {amount: amount * 100}
    - filter: amount > 0 and status <> 'void'
    - timestamp: processed_at
    - dedupe: {key: [id], keep: last}
    - dedupe
    - sort: {by: [amount, id], descending: true}
    - fill_down: status
    - explode: {column: items, columns: {part: text, count: integer}}
    - lookup: {key: status, into: days, values: {open: 30}, type: integer, default: 0}
    - rename: {id: order_id}
    - drop: status
    - select: [order_id, email]
  enrich:
    - http: {url: 'https://crm.example.com/c/{order_id}?key=abc', token: abc, fields: {tier: text, credit: {type: decimal, default: 0}}, concurrency: 2, retry_delay: 1, on_failure: reject}
user code:
  stored: {extract: f77c4917c4ce66d7, validate: 24b1f81da9141754, transform: 6d45659289424539, enrich: a64d176801c79a62, load: e6048d0fc5de4349}
  transform:
    - python: {email: str.title}
    - python: {function: 'cleaning:tagged', column: email, into: tag, type: text, on_failure: keep}
    - python: {function: 'cleaning:first', frame: polars, chunked: true}
    - node: cleaning:Keep
    - node: {node: 'cleaning:Keep', arguments: {least: 2}}
files:
  stored: {extract: f77c4917c4ce66d7, validate: 24b1f81da9141754, transform: a64d176801c79a62, enrich: a64d176801c79a62, load: 3c11e098997e59a8}
  load:
    - out/{stem}.parquet
    - out/{stem}.jsonl
    - out/{batch}.xlsx
    - {destination: 'out/{stem}.csv', preprocess: [{aggregate: {by: status, columns: {orders: count(*), total: sum(amount)}}}]}
    - {destination: 'out/{stem}.json', sections: {all: [], open: [{filter: status = 'open'}]}}
tables:
  stored: {extract: f77c4917c4ce66d7, validate: 24b1f81da9141754, transform: a64d176801c79a62, enrich: a64d176801c79a62, load: 3895d68a3aeee244}
  load:
    - {destination: 'sqlite:///w.db', table: a}
    - {destination: 'sqlite:///w.db', table: b, mode: snapshot, newest_by: _batch}
    - {destination: 'postgres://me:pw@db.example.com/w', table: s.c, mode: batch}
    - {destination: 'postgresql://me:pw@db.example.com/w', table: d, mode: upsert, key: [id, sku], newest_by: amount}
