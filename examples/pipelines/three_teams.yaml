families: [bag, generalist, menisci, volume]
reducer: prob
