SELECT suit_citus();
