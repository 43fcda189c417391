name: pinet
