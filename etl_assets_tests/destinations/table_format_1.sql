-- Written in format 1. Later releases must open it, so never regenerate it.
BEGIN TRANSACTION;
CREATE TABLE "_etl_t_deliveries" (pipeline text, batch text, hash text, arrived text,
                row_count bigint, rule text, sort_key text, format integer, primary key (pipeline, batch));
INSERT INTO "_etl_t_deliveries" VALUES('orders','day9.csv','day9.csv','2027-01-02T14:55:46.278272+00:00',2,'{"mode": "upsert", "key": ["id"], "newest_by": "_batch", "decimals": {}}','day0019day9.csv',1);
INSERT INTO "_etl_t_deliveries" VALUES('orders','day10.csv','day10.csv','2027-01-02T14:55:46.312092+00:00',1,'{"mode": "upsert", "key": ["id"], "newest_by": "_batch", "decimals": {}}','day00210day10.csv',1);
CREATE TABLE "_etl_t_outranked" ("id" INTEGER, "v" TEXT, "_pipeline" TEXT, "_batch" TEXT, "_line" INTEGER);
INSERT INTO "_etl_t_outranked" VALUES(1,'old','orders','day9.csv',2);
CREATE TABLE "t" ("id" INTEGER, "v" TEXT, "_pipeline" TEXT, "_batch" TEXT, "_line" INTEGER);
INSERT INTO "t" VALUES(1,'new','orders','day10.csv',2);
INSERT INTO "t" VALUES(2,'old','orders','day9.csv',3);
CREATE INDEX "_etl_93603555f6bd4377888b335709c58d0e" on "t" ("_batch");
CREATE INDEX "_etl_946766af16714aa68a72d3d1c9979eff" on "t" ("id");
CREATE INDEX "_etl_bad3535dfa1b4faa99d43afcadd59949" on "_etl_t_outranked" ("_batch");
CREATE INDEX "_etl_afefaa208e3d4907ac6198b3b1cd060f" on "_etl_t_outranked" ("id");
COMMIT;
