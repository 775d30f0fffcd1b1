CREATE TABLE public._etl_t_deliveries (
    pipeline text NOT NULL,
    batch text NOT NULL,
    hash text,
    arrived text,
    row_count bigint,
    rule text,
    sort_key text,
    format integer
);
CREATE TABLE public._etl_t_outranked (
    id bigint,
    v text,
    amount numeric(38,2),
    _pipeline text,
    _batch text,
    _line bigint
);
CREATE TABLE public.t (
    id bigint,
    v text,
    amount numeric(38,2),
    _pipeline text,
    _batch text,
    _line bigint
);
INSERT INTO public._etl_t_deliveries VALUES ('p', '1.csv', '83cc22c875e362310d905e0820e220465c97b5feca3ec74bc1d87afbf68cdfe5', '2027-01-02T15:45:31.458404+00:00', 2, '{"mode": "upsert", "key": ["id"], "newest_by": "_batch", "decimals": {}}', '00111.csv', 1);
INSERT INTO public._etl_t_deliveries VALUES ('p', '2.csv', 'ed5366be6fffbb50eadfb40079b98ef5b4d7243866f5bc06fcac0f5c77947e4a', '2027-01-02T15:45:31.575617+00:00', 2, '{"mode": "upsert", "key": ["id"], "newest_by": "_batch", "decimals": {}}', '00122.csv', 1);
INSERT INTO public._etl_t_outranked VALUES (2, 'B', 2.20, 'p', '1.csv', 3);
INSERT INTO public.t VALUES (1, 'A', 1.10, 'p', '1.csv', 2);
INSERT INTO public.t VALUES (2, 'SECOND', 4.00, 'p', '2.csv', 2);
INSERT INTO public.t VALUES (3, 'C', 5.00, 'p', '2.csv', 3);
ALTER TABLE ONLY public._etl_t_deliveries
    ADD CONSTRAINT _etl_t_deliveries_pkey PRIMARY KEY (pipeline, batch);
CREATE INDEX _etl_t_outranked__batch_idx ON public._etl_t_outranked USING btree (_batch);
CREATE INDEX _etl_t_outranked_id_idx ON public._etl_t_outranked USING btree (id);
CREATE INDEX t__batch_idx ON public.t USING btree (_batch);
CREATE INDEX t_id_idx ON public.t USING btree (id);
