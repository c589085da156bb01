"""What "same as eager" means."""
