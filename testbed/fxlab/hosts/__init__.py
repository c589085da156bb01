"""The frameworks that passes live in. `entry_points.txt` lists what each adds, and nothing else imports them."""
