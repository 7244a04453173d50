project_dir: shop
