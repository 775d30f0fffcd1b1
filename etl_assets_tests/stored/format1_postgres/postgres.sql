CREATE TABLE public._etl_every_deliveries (
    pipeline text NOT NULL,
    batch text NOT NULL,
    hash text,
    arrived text,
    row_count bigint,
    rule text,
    sort_key text,
    format integer
);
CREATE TABLE public._etl_latest_deliveries (
    pipeline text NOT NULL,
    batch text NOT NULL,
    hash text,
    arrived text,
    row_count bigint,
    rule text,
    sort_key text,
    format integer
);
CREATE TABLE public._etl_latest_outranked (
    id bigint,
    v text,
    amount numeric(38,2),
    name text,
    _pipeline text,
    _batch text,
    _line bigint
);
CREATE TABLE public._etl_newest_deliveries (
    pipeline text NOT NULL,
    batch text NOT NULL,
    hash text,
    arrived text,
    row_count bigint,
    rule text,
    sort_key text,
    format integer
);
CREATE TABLE public._etl_newest_outranked (
    id bigint,
    v text,
    amount numeric(38,2),
    name text,
    _pipeline text,
    _batch text,
    _line bigint
);
CREATE TABLE public.every (
    id bigint,
    v text,
    amount numeric(38,2),
    name text,
    _pipeline text,
    _batch text,
    _line bigint
);
CREATE TABLE public.latest (
    id bigint,
    v text,
    amount numeric(38,2),
    name text,
    _pipeline text,
    _batch text,
    _line bigint
);
CREATE TABLE public.newest (
    id bigint,
    v text,
    amount numeric(38,2),
    name text,
    _pipeline text,
    _batch text,
    _line bigint
);
INSERT INTO public._etl_every_deliveries VALUES ('p', '1.csv', 'a01eff465b5ed3d3ebdaa21b362ed0504174ef2b91c2b4519970cca89a3497ad', '2027-01-04T13:50:34.291700+00:00', 2, '{"mode": "batch", "key": [], "newest_by": null, "decimals": {}}', '00111.csv', 1);
INSERT INTO public._etl_every_deliveries VALUES ('p', '2.csv', '442078c9605069ba092913afe95b64475363097bb3d21ca9332aa222f578cd89', '2027-01-04T13:50:35.084667+00:00', 2, '{"mode": "batch", "key": [], "newest_by": null, "decimals": {}}', '00122.csv', 1);
INSERT INTO public._etl_latest_deliveries VALUES ('p', '1.csv', 'a01eff465b5ed3d3ebdaa21b362ed0504174ef2b91c2b4519970cca89a3497ad', '2027-01-04T13:50:34.291700+00:00', 2, '{"mode": "snapshot", "key": [], "newest_by": "_batch", "decimals": {}}', '00111.csv', 1);
INSERT INTO public._etl_latest_deliveries VALUES ('p', '2.csv', '442078c9605069ba092913afe95b64475363097bb3d21ca9332aa222f578cd89', '2027-01-04T13:50:35.084667+00:00', 2, '{"mode": "snapshot", "key": [], "newest_by": "_batch", "decimals": {}}', '00122.csv', 1);
INSERT INTO public._etl_latest_outranked VALUES (1, 'a', 2.00, 'Ant', 'p', '1.csv', 2);
INSERT INTO public._etl_latest_outranked VALUES (2, 'a', 4.00, 'Ant', 'p', '1.csv', 3);
INSERT INTO public._etl_newest_deliveries VALUES ('p', '1.csv', 'a01eff465b5ed3d3ebdaa21b362ed0504174ef2b91c2b4519970cca89a3497ad', '2027-01-04T13:50:34.291700+00:00', 2, '{"mode": "upsert", "key": ["id"], "newest_by": "_batch", "decimals": {}}', '00111.csv', 1);
INSERT INTO public._etl_newest_deliveries VALUES ('p', '2.csv', '442078c9605069ba092913afe95b64475363097bb3d21ca9332aa222f578cd89', '2027-01-04T13:50:35.084667+00:00', 2, '{"mode": "upsert", "key": ["id"], "newest_by": "_batch", "decimals": {}}', '00122.csv', 1);
INSERT INTO public._etl_newest_outranked VALUES (2, 'a', 4.00, 'Ant', 'p', '1.csv', 3);
INSERT INTO public.every VALUES (1, 'a', 2.00, 'Ant', 'p', '1.csv', 2);
INSERT INTO public.every VALUES (2, 'a', 4.00, 'Ant', 'p', '1.csv', 3);
INSERT INTO public.every VALUES (2, 'b', 8.00, 'Bee', 'p', '2.csv', 2);
INSERT INTO public.every VALUES (3, 'b', 10.00, 'Bee', 'p', '2.csv', 3);
INSERT INTO public.latest VALUES (2, 'b', 8.00, 'Bee', 'p', '2.csv', 2);
INSERT INTO public.latest VALUES (3, 'b', 10.00, 'Bee', 'p', '2.csv', 3);
INSERT INTO public.newest VALUES (1, 'a', 2.00, 'Ant', 'p', '1.csv', 2);
INSERT INTO public.newest VALUES (2, 'b', 8.00, 'Bee', 'p', '2.csv', 2);
INSERT INTO public.newest VALUES (3, 'b', 10.00, 'Bee', 'p', '2.csv', 3);
ALTER TABLE ONLY public._etl_every_deliveries
    ADD CONSTRAINT _etl_every_deliveries_pkey PRIMARY KEY (pipeline, batch);
ALTER TABLE ONLY public._etl_latest_deliveries
    ADD CONSTRAINT _etl_latest_deliveries_pkey PRIMARY KEY (pipeline, batch);
ALTER TABLE ONLY public._etl_newest_deliveries
    ADD CONSTRAINT _etl_newest_deliveries_pkey PRIMARY KEY (pipeline, batch);
CREATE INDEX _etl_latest_outranked__batch_idx ON public._etl_latest_outranked USING btree (_batch);
CREATE INDEX _etl_newest_outranked__batch_idx ON public._etl_newest_outranked USING btree (_batch);
CREATE INDEX _etl_newest_outranked_id_idx ON public._etl_newest_outranked USING btree (id);
CREATE INDEX every__batch_idx ON public.every USING btree (_batch);
CREATE INDEX latest__batch_idx ON public.latest USING btree (_batch);
CREATE INDEX newest__batch_idx ON public.newest USING btree (_batch);
CREATE INDEX newest_id_idx ON public.newest USING btree (id);
