VHOST: shop-staging
QUEUE_TYPE: classic
PAYMENT_TIMEOUT: 5s
