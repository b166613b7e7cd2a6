- name: search
  description: List flights with their fares in USD. Leave out the destination for ideas.
  parameters:
    type: object
    properties:
      destination: {type: string, description: "A city, in English"}
  results:
    - args: {destination: {$regex: (?i)seattle}}
      result:
        - {flight_id: AS410, departs: "06:15", fare: 212}
        - {flight_id: DL882, departs: "13:40", fare: 149}
        - {flight_id: UA317, departs: "19:05", fare: 188}
    - args: {destination: {$regex: (?i)denver}}
      result:
        - {flight_id: AA123, departs: "08:30", fare: 174}
        - {flight_id: AA200, departs: "17:20", fare: 131}
    - args: {destination: {$regex: (?i)boston}}
      result:
        - {flight_id: B6512, departs: "07:00", fare: 98}
        - {flight_id: DL240, departs: "15:55", fare: 164}
    - args: {destination: {$regex: (?i)chicago}}
      result:
        - {flight_id: UA605, departs: "09:10", fare: 203}
        - {flight_id: WN118, departs: "21:45", fare: 119}
    - args: {destination: {$regex: (?i)nuuk}}
      result: []
  result:
    - {flight_id: AA771, to: Miami, departs: "10:25", fare: 139}
    - {flight_id: WN930, to: San Diego, departs: "12:50", fare: 158}

- name: get_weather
  description: The forecast for a city.
  parameters:
    type: object
    properties:
      city: {type: string, description: "A city, in English"}
    required: [city]
  results:
    - {args: {city: Denver}, context: {weather: {Denver: rain}}, result: rain}
    - {args: {city: Seattle}, context: {weather: {Seattle: rain}}, result: rain}
    - {args: {city: Boston}, context: {weather: {Boston: rain}}, result: rain}
  result: dry

- name: book
  description: Book a seat on a flight.
  parameters:
    type: object
    properties:
      flight_id: {type: string}
      date: {type: string, description: "A weekday in English, such as Friday"}
    required: [flight_id, date]
  results:
    - {args: {flight_id: UA999}, result: sold out}
  result: confirmed
