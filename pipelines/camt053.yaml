description: Entries of ISO 20022 camt.053 bank statements, checked against each statement's opening and closing balance.
extract:
  source: inbox/camt053/*.xml
  records: Document.BkToCstmrStmt.Stmt.Ntry
  control:
    group_header: {element: Document.BkToCstmrStmt.GrpHdr, required: false}
    statement:
      element: Document.BkToCstmrStmt.Stmt
      repeats: true
      columns:
        # Some banks give the opening booked balance as the previous statement's closing one, PRCD.
        opening: {type: decimal, header: 'Bal[Tp.CdOrPrtry.Cd=OPBD|PRCD].Amt', required: true}
        opening_side: {header: 'Bal[Tp.CdOrPrtry.Cd=OPBD|PRCD].CdtDbtInd', required: true, one_of: [CRDT, DBIT]}
        closing: {type: decimal, header: 'Bal[Tp.CdOrPrtry.Cd=CLBD].Amt', required: true}
        closing_side: {header: 'Bal[Tp.CdOrPrtry.Cd=CLBD].CdtDbtInd', required: true, one_of: [CRDT, DBIT]}
        currency: {header: 'Bal[Tp.CdOrPrtry.Cd=CLBD].Amt.@Ccy', required: true}
validate:
  columns:
    statement_id: {header: Document.BkToCstmrStmt.Stmt.Id, required: true}
    iban: {header: Document.BkToCstmrStmt.Stmt.Acct.Id.IBAN, default: null}
    other_account: {header: Document.BkToCstmrStmt.Stmt.Acct.Id.Othr.Id, default: null}
    amount: {type: decimal, header: Amt, required: true, min: 0}
    currency: {header: Amt.@Ccy, required: true}
    side: {header: CdtDbtInd, required: true, one_of: [CRDT, DBIT]}
    status: {header: [Sts, Sts.Cd], required: true}  # Later versions of the message have the code one level down.
    # A date in XML may have a time zone after it.
    booked: {type: date, header: BookgDt.Dt, default: null, format: &day ['%Y-%m-%d', '%Y-%m-%d%z', '%Y-%m-%dZ']}
    booked_at: {type: timestamp, header: BookgDt.DtTm, default: null}
    valued: {type: date, header: ValDt.Dt, default: null, format: *day}
    reference: {header: AcctSvcrRef, default: null}
    domain: {header: BkTxCd.Domn.Cd, default: null}
    family: {header: BkTxCd.Domn.Fmly.Cd, default: null}
    subfamily: {header: BkTxCd.Domn.Fmly.SubFmlyCd, default: null}
    details: {type: json, header: NtryDtls.TxDtls, default: null}
  rules:
    has_account: coalesce(iban, other_account) is not null
  totals:
    # An amount has no sign of its own, and only booked entries move a booked balance.
    balance: >-
      case statement.opening_side when 'CRDT' then statement.opening else -statement.opening end
      + sum(case side when 'CRDT' then amount else -amount end) filter (where status = 'BOOK')
      = case statement.closing_side when 'CRDT' then statement.closing else -statement.closing end
    one_currency: count(*) = 0 or (min(currency) = statement.currency and max(currency) = statement.currency)
  gate: {max_errors: 0, min_rows: 0}  # A day without entries is a sound statement.
transform:
  - derive:
      account: coalesce(iban, other_account)
  - update:
      amount: case side when 'CRDT' then amount else -amount end
  - drop: [iban, other_account]
load:
  - destination: out/camt053/{stem}.csv
