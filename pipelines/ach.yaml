description: ACH payments in the NACHA format (PPD, CCD and WEB entries), checked against their batch and file controls.
extract:
  source: inbox/ach/*.ach
  format: fixed
  record_length: 94  # Some banks send no line ends.
  control:
    file_header:
      matches: '^1'
      position: first
      columns:
        created: {type: date, at: 24-29, format: '%y%m%d', from_year: 2000}
    batch_header:
      matches: '^5'
      required: false  # A day without payments has no batch.
      columns:
        company: {at: 5-20}
        entry_class: {at: 51-53, one_of: [PPD, CCD, WEB]}  # Other classes, such as IAT, lay their entries out differently.
        effective: {type: date, at: 70-75, format: '%y%m%d', from_year: 2000}
        number: {type: integer, at: 88-94}
    addenda: {matches: '^7', required: false}
    batch:
      matches: '^8'
      required: false
      repeats: true
      columns:
        entries: {type: integer, at: 5-10}
        hash: {type: integer, at: 11-20}
        debits: {type: decimal, at: 21-32, implied_point: true}
        credits: {type: decimal, at: 33-44, implied_point: true}
        number: {type: integer, at: 88-94}
    # Lines of nines fill the last block of ten. They start like the file control, so they are named before it.
    padding: {matches: '^9{94}$', required: false}
    file:
      matches: '^9'
      position: last
      columns:
        batches: {type: integer, at: 2-7}
        blocks: {type: integer, at: 8-13}
        entries: {type: integer, at: 14-21}
        hash: {type: integer, at: 22-31}
        debits: {type: decimal, at: 32-43, implied_point: true}
        credits: {type: decimal, at: 44-55, implied_point: true}
validate:
  columns:
    created: {type: date, from: file_header.created}
    batch_number: {type: integer, from: batch_header.number, required: true}
    company: {from: batch_header.company}
    entry_class: {from: batch_header.entry_class}
    effective: {type: date, from: batch_header.effective}
    record_type: {at: 1, required: true, one_of: 6}
    code: {type: integer, at: 2-3, required: true}  # Its last digit is 1 to 4 for a credit, and 5 to 9 for a debit.
    routing: {at: 4-12, required: true, matches: '\d{9}'}
    account: {at: 13-29, required: true, sensitive: true}
    amount: {type: decimal, at: 30-39, implied_point: true, required: true}
    receiver_id: {at: 40-54}
    receiver: {at: 55-76}
    trace: {at: 80-94, required: true, matches: '\d{15}'}
  totals:
    batch_number: bool_and(batch_number = batch.number)
    batch_entries: count(*) + count(addenda) = batch.entries
    # The hash is the last ten digits of the sum of the routing numbers, each without its check digit.
    batch_hash: sum(cast(left(routing, 8) as bigint)) % 10000000000 = batch.hash
    batch_debits: sum(amount) filter (where code % 10 >= 5) = batch.debits
    batch_credits: sum(amount) filter (where code % 10 < 5) = batch.credits
    file_batches: count(batch) = file.batches and count(batch_header) = file.batches
    file_blocks: ceil((count(*) + count(addenda) + 2 * count(batch) + 2) / 10.0) = file.blocks
    file_entries: count(*) + count(addenda) = file.entries
    file_hash: sum(batch.hash) % 10000000000 = file.hash
    file_debits: sum(batch.debits) = file.debits
    file_credits: sum(batch.credits) = file.credits
  gate: {max_errors: 0, min_rows: 0}
transform:
  - derive:
      direction: case when code % 10 < 5 then 'credit' else 'debit' end
load:
  - destination: out/ach/{stem}.csv
